"""What is estimated, as a function of the mean outcome under each treatment level."""
