"""The MONAI Deploy application. This folder is also what `monai-deploy package` takes."""
