"""Do small changes to the input change the answer?"""
