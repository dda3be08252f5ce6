"""Results as self-contained HTML pages."""

from cyclecast.report.pages.comparison import comparison_page
from cyclecast.report.pages.prediction import prediction_page
from cyclecast.report.pages.profile import profile_page

__all__ = ["comparison_page", "prediction_page", "profile_page"]
