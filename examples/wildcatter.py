"""The oil wildcatter: whether to take soundings, when to drill, and the most that soundings should cost."""

from pathlib import Path

import einpgm as ep

oil = ep.read(Path(__file__).with_name("wildcatter.net"))
print(ep.solve(oil), end="\n\n")

sites = {"test": ["yes", "yes", "yes", "no"], "result": ["closed", "open", "diffuse", None]}
print(ep.expected_utility(oil, "drill", sites), end="\n\n")

free = oil.with_tables({"fee": {"no": 0, "yes": 0}})
options = ep.expected_utility(free, "test")
print(f"Knowing the oil for certain is worth {ep.value_of_information(oil, 'drill', {'test': 'no'})['oil']:.1f}")
print(f"The soundings cost 10, and are worth {options['yes'] - options['no']:.1f}")
