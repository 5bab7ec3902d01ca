"""COCO and BOP annotations of the images of a job."""
