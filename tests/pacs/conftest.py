from archives import archive, orthanc, own_keyring

__all__ = ["archive", "orthanc", "own_keyring"]
