"""DICOM: headers, the choice of a series, and CT and X-ray images."""
