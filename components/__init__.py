"""The Streamlit widgets that the pages are made of. They keep each browser's state through `browser_session`."""
