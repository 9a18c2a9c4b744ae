"""Rating studies: screening raters, mapping gaze, and analysing ratings by factor."""
