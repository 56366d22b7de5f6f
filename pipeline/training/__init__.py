"""The parts that bundle configs name: MONAI transforms, data sets, and handlers for the Ignite engines."""
