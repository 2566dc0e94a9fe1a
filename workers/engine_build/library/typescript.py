"""The package that turns TypeScript into JavaScript. The parts of it that are used depend on no other."""

from engine_build.library import Group
from engine_build.packages import Package

GROUP = Group([Package("npm", "sucrase@3.35.1", "fa555afbe97fb4f4866084a8838cb66ff520aa1adcd211269b2708afda4bc9bf")])
