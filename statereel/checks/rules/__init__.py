"""The checks, grouped by subject. To add one, start with statereel/checks/check.py."""
