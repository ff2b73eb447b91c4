"""Does this side leak where that one does not?"""
