"""The loader of a script's files and of the owner's packages, which uses no package itself."""

from engine_build.library import Group

GROUP = Group()
