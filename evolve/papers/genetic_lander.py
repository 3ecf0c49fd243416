"""Schoenauer and Ronald (1994): figures 1, 2, 4, 5 and 6."""

from evolve.methods.genetic import Genetic, GeneticSettings
from evolve.pages.page import Page
from evolve.papers.genetic_lander_report import ARMS, CONTROLS, GENERATIONS, RUNS, SLOPES, report
from evolve.papers.study import Study
from evolve.problems.classic import ClassicLander, ClassicSettings

__all__ = ["GENERATIONS", "RUNS", "reproduce"]


def method(arm: str) -> Genetic:
    renormalisation, slopes = arm.split("-")
    settings = ClassicSettings.model_validate({"renormalisation": renormalisation})
    bounds = None if slopes == "fixed" else (SLOPES | CONTROLS)[slopes]
    return Genetic(ClassicLander("lander-classic", settings), GeneticSettings(slopes=bounds))


def reproduce(study: Study) -> Page:
    methods = {arm: [method(arm)] * study.runs for arm in ARMS}
    arms = study.search("genetic-lander", methods, study.generations)
    return report(study, arms)
