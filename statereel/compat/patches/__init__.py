"""The functions of other libraries that statereel replaces. install.py lists them all."""
