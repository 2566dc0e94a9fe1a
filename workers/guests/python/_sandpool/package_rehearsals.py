"""Runs some common packages a few times as they are loaded.

They compile patterns at first use, and CPython specialises code that has run often. Done here, no job pays for that,
which would otherwise take a small job twice as long. None of these scripts may change how its package behaves.
"""

import sys
from contextlib import suppress

_TIMES = 10
_SCRIPTS = {
    "yaml": """
import yaml
yaml.safe_dump(yaml.safe_load('''
a: [1, 2.5, null, 'b']  # c
d:
  - "e"
  - {f: true, g: 2024-01-02}
  - h: i j
'''))
""",
    "dateutil.parser": """
from dateutil import parser, relativedelta, tz
for text in ("5 March 2024 10:00", "2024-03-05T10:00:00+01:00", "Mar 5, 2024 3:04 PM", "03/05/2024"):
    (parser.parse(text) + relativedelta.relativedelta(months=1)).astimezone(tz.gettz("Europe/Paris")).isoformat()
""",
    "jinja2": """
import jinja2
jinja2.Environment().from_string("{% for a in b %}{{ a.c | upper }} {% endfor %}").render(b=[{"c": "d"}])
""",
    "bs4": """
import bs4
soup = bs4.BeautifulSoup('<p class="a">b <a href="c">d</a></p>', "html.parser")
soup.find_all("a"), soup.select("p.a > a"), soup.get_text(), str(soup)
""",
    "tabulate": """
import tabulate
tabulate.tabulate([["a", 1, 2.5], ["b", 3, None]], headers=["c", "d", "e"])
""",
}


def run() -> None:
    for module, script in _SCRIPTS.items():
        if module in sys.modules:
            code = compile(script, "<rehearsal>", "exec", dont_inherit=True)
            with suppress(Exception):  # Another version of the package, or another of that name, is only left cold.
                for _ in range(_TIMES):
                    exec(code, {})
