"""The floor: read a DICOM series with SimpleITK and do nothing else. read_only.py FOLDER"""

import sys

import SimpleITK

SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(sys.argv[1]))
