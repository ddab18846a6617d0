# ruff: noqa: RUF001
import pytest

from napari_pbnn.io.file_names import parse_together, role_of

NAMES = {
    "t1": "t1|T1w|x-t1n|AX T1 FLAIR|T1_pre_gd|T1 non-contrast|MPRAGE|t1_to_flair"
    "|post-op_t1|t1_masked|MP RAGE|MP-RAGE pre|Sag IR-FSPGR|Ax BRAVO|sT1W_3D_TFE|eT1W_SE|3DT1"
    "|t1_tirm_tra_dark-fluid|Ax T1 FSE FLAIR|T1FLAIR|FLAIR T1|t1_fl2d_tra|t1_space_sag_p2_iso|T1 W"
    "|SAG T1 C-SPINE|sub-01_T1w|C_T1|grade_IV_t1|Т1 аксиал|T1_to_SRI_brain|t1_ax_5_Eq_1"
    "|t1_to_t1ce|T1_to_T1_post|t1_after_registration|t1_grade_IV",
    "t1ce": "t1ce|T1c|T1Gd|T1_post|sub-1_ce-gadolinium_T1w|AX_T1_POST_GD_FLAIR_5mm_t1c|T1+C|cT1"
    "|AX_T1_POST_GD_FLAIR|x_t1c_bias_stripped|post_T1|Zoë T1 Gadolinium|t1_mprage_sag_KM|caseT1ce"
    "|T1 W CONTRAST|T1 +C|MP RAGE +C|+C Ax T1 FLAIR|C+ T1|T1 (+)|T1-Gd|t1-ce|T1 - GADO|T1 C no FS"
    "|T1 mit KM|T1mitKM|T1 nach KM ohne FS|T1 sans FS gado|3D T1 après injection|T1 con mdc"
    "|T1 c/ contraste|T1 pós|T1 met contrast|T1 +K|T1 po kontraście|T1 с контрастом|T1 Dotarem"
    "|T1_gd_native|BRAIN_W_WO_CONTRAST_AX_T1_POST|pre_t1c|mprage_postGd|T1WI增强|T1 kontrastlı",
    "t2": "t2|high_risk_01_t2|x-t2w|T2 TSE|t2_reg_t1|T2_in_T1_space|t2_space_sag|Ax T2 PROPELLER"
    "|T2W_TSE|Sag CUBE T2|T2_in_FLAIR_space|t2_reg_mprage|AxT2|pd+t2_tse_tra",
    "flair": "flair|x-t2f|fla|T2_FLAIR|FLAIR_T2|t2_tirm_tra_dark-fluid|Flair post|flair_brain"
    "|t2_space_dark-fluid_sag_p2|t2_spc_da-fl_sag|T2 SPACE FLAIR|T2_FLAIR_SPACE|FLAIR AX T2"
    "|3D_Brain_VIEW_FLAIR_SHC|Sag CUBE FLAIR +C|sub-1_space-T1w_FLAIR|FL_to_SRI|3DFLAIR",
    "truth": "seg|x_gt|Truth|ground truth|tumor_mask|flair_seg|seg_flair|brain_tumour_segmentation",
    None: "mask|brain_mask|t1_mask|mask_t1|pred|pred_seg|seg_prediction|nnunet_seg|brain_seg|T2*"
    "|t2_star|T1_map|prediction_on_flair|flair_uncertainty|patient12|test1|ADC|set1|post1|part2"
    "|T1_5_ROI1|t1_e2_ph|T1_brain_pve_0|t2_fl2d_tra_hemo|Ax T2 GRE|T2W_FFE|t2_tirm_tra|T1 post SUB"
    "|t1_mp2rage_INV2|T1 DCE|FL_001",
}
WITHOUT_CONTRAST = (
    "W_O CONTRAST|W/O CONTRAST|WO CONTRAST|w/o|-C|_-C|C-|(-)|(Gd-)|\u2212Gd|no contrast|NC|noGd"
    "|without IV contrast|precontrast|unenhanced|non enhanced|contrast free|before gadolinium"
    "|ohne KM|ohneKM|o. KM|vor KM|nativ|KM-frei|sans gado|sans injection de gadolinium|avant Gd"
    "|sin contraste|s/c|antes del contraste|senza mdc|senza mezzo di contrasto|sem contraste|pré"
    "|zonder contrast|utan kontrast|uten kontrast|bez kontrastu|przed kontrastem|fără contrast"
    "|kontraszt nélkül|kontrastsız|ilman varjoainetta|без контраста|χωρίς σκιαγραφικό"
)


@pytest.mark.parametrize("role", NAMES)
def test_names_tell_their_role(role):
    names = NAMES[role].split("|")
    assert {name: role_of(name) for name in names} == dict.fromkeys(names, role)


@pytest.mark.parametrize("form", ["AX T1 {}", "7_mprage_{}_20240131", "{} T1", "Gd_study T1 {}"])
def test_a_negated_contrast_is_t1(form):
    names = [form.format(words) for words in WITHOUT_CONTRAST.split("|")]
    assert [name for name in names if role_of(name) != "t1"] == []


def test_a_hyphen_is_a_minus_only_beside_a_plus():
    assert [name.role for name in parse_together(["T1-C", "T1+C", "T2"])] == ["t1", "t1ce", "t2"]
    assert [name.role for name in parse_together(["T1-C", "T1", "T2"])] == ["t1ce", "t1", "t2"]


@pytest.mark.parametrize("case", ["post", "Gd_study", "visit_T1", "auto_007", "seg_challenge"])
def test_words_in_the_case_name_tell_no_role(case):
    roles = ["t1", "t1ce", "t2", "flair", "truth"]
    assert [name.role for name in parse_together([f"{case}_{role}" for role in roles])] == roles
