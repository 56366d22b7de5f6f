"""Labels to measurements, mask files, reports and DICOM objects. Nothing here imports torch."""
