"""The data and the front end of the HTML viewer, which the web app and the offline reports share."""
