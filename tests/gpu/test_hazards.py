"""The scan of Hopper code finds each race that is planted in a small loop."""

import pytest

from scripts.gpu import hazards
from scripts.gpu.offline import parse

LOOP = """
/*00*/ UMOV UR6, 0x1 ;
/*10*/ UMOV UR7, 0x2 ;
.L_x_0:
/*20*/ LDSM.16.M88.4 R22, [R2] ;
/*30*/ STS [R3], R4 ;
/*40*/ HGMMA.64x64x8.F32.TF32 R32, R24, gdesc[UR4], R32, gsb0 ;
/*50*/ WARPGROUP.DEPBAR.LE gsb0, 0x0 ;
/*60*/ BAR.SYNC.DEFER_BLOCKING 0x0 ;
/*70*/ @P0 BRA `(.L_x_0) ;
/*80*/ EXIT ;
"""


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("", "", set()),
        ("gsb0, 0x0", "gsb0, 0x1", {hazards.OVERWRITTEN, hazards.UNGUARDED}),
        ("BAR.SYNC.DEFER_BLOCKING 0x0", "NOP", {hazards.UNGUARDED}),
        ("UMOV UR7", "UMOV UR8", {hazards.UNSET}),
    ],
)
def test_planted_races(old, new, found):
    assert hazards.hazards(parse(LOOP.replace(old, new)), warps=8) == found
