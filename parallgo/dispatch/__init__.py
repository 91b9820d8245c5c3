"""The plan cache, through which every call goes."""
