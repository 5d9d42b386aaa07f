"""FlipTest: who is treated differently from a comparable member of another group?"""
