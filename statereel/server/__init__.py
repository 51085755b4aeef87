"""The HTTP routes that the player calls, and the caches that all browsers share. Nothing here imports Streamlit."""
