"""List, price and explain formulas from a program, with no data."""

import networkx as nx

import dagbai

graph = nx.DiGraph(
    [
        *[("income", "gym"), ("income", "diet"), ("diet", "glucose"), ("genes", "glucose")],
        *[("distance", "gym"), ("gym", "fitness"), ("fitness", "glucose")],
    ]
)
graph.nodes["gym"]["exposure"] = graph.nodes["glucose"]["outcome"] = True
costs = {"base": 30, "income": 2, "diet": 25, "genes": 80, "distance": 0, "fitness": 40}

print("Minimal adjustment sets:", [sorted(s) for s in dagbai.adjustment_sets(graph)])
print("Front-door sets:", [sorted(s) for s in dagbai.frontdoor_sets(graph)])

print("Undominated adjustment sets:")
for arm in dagbai.enumerate_arms(graph, costs, kinds=["adjustment"]):
    print(f"{arm.cost:6g}  {arm}")

print(dagbai.explain(graph, costs, covariates=["distance", "income"]).reason)
print(dagbai.explain(graph, costs, covariates=["genes"]).reason)
