"""The schema of the labels and units of the columns."""

from potentia.data.display_labels import DisplayLabels
from potentia.storage.codecs import STRING, DictOf, Record

LABELS = Record(DisplayLabels, columns=DictOf(STRING), units=DictOf(STRING), values=DictOf(DictOf(STRING)))
