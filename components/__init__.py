"""The parts that the pages are made of. Only session.py touches st.session_state."""
