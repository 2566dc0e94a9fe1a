"""The one service that every door calls. It takes the values in `requests.py`, and gives back typed responses."""
