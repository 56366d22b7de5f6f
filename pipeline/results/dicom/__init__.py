"""DICOM objects that a hospital can file: a segmentation and a measurement report."""
