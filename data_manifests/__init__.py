"""The manifests of the public data sets, installed as `neurolit.data_manifests`."""
