"""The SDK's own operators around an exported bundle: stock_application.py DICOM_FOLDER MODEL.ts MASK.npy"""

import sys
from pathlib import Path

import numpy as np
from monai.deploy.conditions import CountCondition
from monai.deploy.core import AppContext, Application, Image, IOType, Operator
from monai.deploy.operators.dicom_data_loader_operator import DICOMDataLoaderOperator
from monai.deploy.operators.dicom_series_selector_operator import DICOMSeriesSelectorOperator
from monai.deploy.operators.dicom_series_to_volume_operator import DICOMSeriesToVolumeOperator
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator

folder, model, mask = map(Path, sys.argv[1:])


class Save(Operator):
    def setup(self, spec):
        spec.input("pred")

    def compute(self, op_input, op_output, context):
        np.save(mask, op_input.receive("pred").asnumpy())


class Stock(Application):
    def compose(self):
        loader = DICOMDataLoaderOperator(self, CountCondition(self, 1), input_folder=folder)
        selector, volume = DICOMSeriesSelectorOperator(self), DICOMSeriesToVolumeOperator(self)
        bundle = MonaiBundleInferenceOperator(
            self,
            app_context=AppContext({"model": str(model)}),
            input_mapping=[IOMapping("image", Image, IOType.IN_MEMORY)],
            output_mapping=[IOMapping("pred", Image, IOType.IN_MEMORY)],
        )
        self.add_flow(loader, selector, {("dicom_study_list", "dicom_study_list")})
        self.add_flow(selector, volume, {("study_selected_series_list", "study_selected_series_list")})
        self.add_flow(volume, bundle, {("image", "image")})
        self.add_flow(bundle, Save(self), {("pred", "pred")})


Stock(sys.argv[:1]).run()
