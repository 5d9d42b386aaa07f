"""Can the model's answers be explained faithfully?"""
