from potentia.reporting.html.forest_axis import ForestAxis
from potentia.reporting.tables.effect_table import EffectRow
from potentia.reporting.tables.estimates import Estimate


def test_linear_axis_positions_ticks_and_markers():
    axis = ForestAxis(-10, 30)
    assert axis.compute_ticks() == [(0, "−10"), (25, "0"), (50, "10"), (75, "20"), (100, "30")]
    assert axis.compute_markers(EffectRow("a", "", estimate=Estimate(10, 5, -2, 50), regression=Estimate(0))) == [
        ("ci cut", "left:20%;right:0%"),
        ("reg", "left:25%"),
        ("dot", "left:50%"),
    ]


def test_ratio_axis_is_logarithmic():
    axis = ForestAxis(0.25, 4, is_ratio=True)
    assert axis.compute_ticks() == [(0, "0.25"), (25, "0.5"), (50, "1"), (75, "2"), (100, "4")]
