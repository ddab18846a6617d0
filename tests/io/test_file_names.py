import pytest

from napari_pbnn.io.file_names import parse_together, role_of

NAMES = {
    "t1": "t1|T1w|x-t1n|AX T1 FLAIR|T1_pre_gd|T1 non-contrast|MPRAGE|t1_to_flair"
    "|post-op_t1|t1_masked",
    "t1ce": "t1ce|T1c|T1Gd|T1_post|sub-1_ce-gadolinium_T1w|AX_T1_POST_GD_FLAIR_5mm_t1c|T1+C|cT1"
    "|AX_T1_POST_GD_FLAIR|x_t1c_bias_stripped|post_T1|Zoë T1 Gadolinium|t1_mprage_sag_KM|caseT1ce",
    "t2": "t2|high_risk_01_t2|x-t2w|T2 TSE|t2_reg_t1|T2_in_T1_space",
    "flair": "flair|x-t2f|fla|T2_FLAIR|FLAIR_T2|t2_tirm_tra_dark-fluid|Flair post|flair_brain",
    "truth": "seg|x_gt|Truth|ground truth|tumor_mask|flair_seg|seg_flair|brain_tumour_segmentation",
    None: "mask|brain_mask|t1_mask|mask_t1|pred|pred_seg|seg_prediction|nnunet_seg|brain_seg|T2*"
    "|t2_star|T1_map|prediction_on_flair|flair_uncertainty|patient12|test1|ADC",
}


@pytest.mark.parametrize("role", NAMES)
def test_names_tell_their_role(role):
    names = NAMES[role].split("|")
    assert {name: role_of(name) for name in names} == dict.fromkeys(names, role)


@pytest.mark.parametrize("case", ["post", "Gd_study", "visit_T1", "auto_007", "seg_challenge"])
def test_words_in_the_case_name_tell_no_role(case):
    roles = ["t1", "t1ce", "t2", "flair", "truth"]
    assert [name.role for name in parse_together([f"{case}_{role}" for role in roles])] == roles
