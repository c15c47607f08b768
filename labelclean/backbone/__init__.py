"""A timm model as labelclean uses it: loaded, cut in two, run once over the images, and cached."""
