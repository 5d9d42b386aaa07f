"""Reading COCO JSON: the annotations, saved results, and the fields that hold groups."""
