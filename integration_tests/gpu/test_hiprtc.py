"""AMD's compiler accepts every kernel of the corpus, without a warning."""

import pytest
from integration_tests.gpu import cases, compilers

pytestmark = pytest.mark.compilers
#: The default chip takes all. The two with waves of 32 take half each, and the older one with waves of 64 a quarter.
SHARES = {
    "gfx942": slice(None),
    "gfx90a": slice(0, None, 4),
    "gfx1100": slice(0, None, 2),
    "gfx1201": slice(1, None, 2),
}


@pytest.mark.parametrize("arch", SHARES)
def test_corpus(arch):
    compilers.assert_clean(*cases.translated_for(cases.ROUTES["hip"], arch, SHARES[arch]))
