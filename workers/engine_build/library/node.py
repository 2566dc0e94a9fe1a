"""The packages behind Node's modules and the web's globals."""

from engine_build.library import Group

GROUP = Group()
