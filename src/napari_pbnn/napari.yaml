name: napari-pbnn
display_name: pBNN brain tumour
categories: [Segmentation, Visualization]
contributions:
  commands:
    - id: napari-pbnn.dock
      title: Segment a brain tumour, with uncertainty
      python_name: napari_pbnn.viewer.dock:Dock
    - id: napari-pbnn.errors
      title: Show where the model is wrong, whether it knew, and why
      python_name: napari_pbnn.viewer.errors.dock:ErrorDock
    - id: napari-pbnn.making
      title: Turn a deterministic model into a pBNN
      python_name: napari_pbnn.viewer.making.dock:MakingDock
    - id: napari-pbnn.reader
      title: Read a brain MRI case or a saved result
      python_name: napari_pbnn.viewer.plugin:get_reader
    - id: napari-pbnn.writer
      title: Write layers as NIfTI on the input's grid
      python_name: napari_pbnn.viewer.plugin:write_layers
    - id: napari-pbnn.phantom
      title: Make the synthetic phantom
      python_name: napari_pbnn.viewer.plugin:phantom_sample
    - id: napari-pbnn.real_sample
      title: Download and open the real sample case
      python_name: napari_pbnn.viewer.plugin:real_sample
  widgets:
    - command: napari-pbnn.dock
      display_name: Tumour and uncertainty
    - command: napari-pbnn.errors
      display_name: Error analysis
    - command: napari-pbnn.making
      display_name: Make a model
  readers:
    - command: napari-pbnn.reader
      accepts_directories: true
      # napari reads this list without running our code, so it repeats io/file_names.py.
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.nii.bz2", "*.mha", "*.mhd", "*.nrrd", "*.nhdr", "*.dcm",
         "*.hdr", "*.hdr.gz", "*.img",
         "*summary.json", "*state.npz"]
  writers:
    - command: napari-pbnn.writer
      display_name: NIfTI on the input's grid
      layer_types: ["image*", "labels*"]
      filename_extensions: [".nii.gz", ".nii"]
  sample_data:
    - command: napari-pbnn.phantom
      key: phantom
      display_name: Glioma phantom (synthetic)
    - command: napari-pbnn.real_sample
      key: brats
      display_name: Real glioma, BraTS 2021 (downloads 10 MB once)
