FORMATS=Scrub=render=None
