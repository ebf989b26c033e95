"""`dure up`: a whole deployment on one machine, under one supervising process."""
