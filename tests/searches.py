"""Methods and searches in memory, for tests that need no files."""

from evolve.methods import method_class
from evolve.problems import problem_class
from evolve.runs.search import Search, step
from evolve.runs.settings import Settings


def method_for(problem, **given):
    settings = Settings.parse({"problem": problem, **given})
    built = problem_class(problem)(problem, settings.problem)
    return method_class(settings.run.method)(built, settings.method)


def searched(method, generations, seed=0):
    search = Search.start(method, seed)
    for _ in range(generations):
        step(method, search)
    return search
