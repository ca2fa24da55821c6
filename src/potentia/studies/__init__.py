"""The experiments of Kamimura's two publications, on synthetic stand-ins or on a user's table."""

from potentia.studies.reproducing import reproduce
from potentia.studies.standins import joint_table, neutralized_table

__all__ = ["joint_table", "neutralized_table", "reproduce"]
