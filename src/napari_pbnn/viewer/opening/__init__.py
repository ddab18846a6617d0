"""Dialogs that ask what reading a case left open."""


def resolve(error, paths, options, parent):
    return None


def resolve_truth(case, options, parent):
    return None


def prepare_dialog(paths, options, parent):
    return None
