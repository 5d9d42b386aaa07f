"""The web app and the REST service: a thin shell over the library."""
