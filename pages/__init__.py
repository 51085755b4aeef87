"""The app's pages. Each module has a `page` function that draws it from the widgets in components/."""
