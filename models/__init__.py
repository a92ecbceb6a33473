"""Ready-made models. Each is a short file, written with the public API alone, to copy as a template."""

from saltus.models.bouncing_ball import bouncing_ball
from saltus.models.compass_biped import compass_biped
from saltus.models.impact_oscillator import impact_oscillator
from saltus.models.painleve_rod import painleve_rod
from saltus.models.plank_and_box import plank_and_box
from saltus.models.plank_manoeuvre import plank_manoeuvre
from saltus.models.rimless_wheel import rimless_wheel
from saltus.models.rocking_block import rocking_block
from saltus.models.simplest_walker import simplest_walker
from saltus.models.spring_loaded_pendulum import spring_loaded_pendulum
from saltus.models.submersive_ball import submersive_ball

__all__ = [
    "bouncing_ball",
    "compass_biped",
    "impact_oscillator",
    "painleve_rod",
    "plank_and_box",
    "plank_manoeuvre",
    "rimless_wheel",
    "rocking_block",
    "simplest_walker",
    "spring_loaded_pendulum",
    "submersive_ball",
]
