"""Figures from Liu, Fang, Liu and Hoi (IJCAI 2021) and its supplement."""

GRAPHS = ('cora', 'citeseer', 'amazon', 'chameleon')

# Each tuple follows GRAPHS. Scores are percentages, means of 10 runs.
SCORES = {
    'accuracy': {
        'GCN': (81.5, 70.4, 81.9, 46.7),
        'GCN-FiLM': (78.1, 69.8, 79.2, 42.8),
        'LGCN': (83.5, 72.2, 83.7, 50.9),
        'GAT': (82.9, 72.4, 82.4, 47.2),
        'GAT-FiLM': (82.0, 71.2, 83.3, 46.8),
        'LGAT': (83.6, 72.8, 83.7, 52.6),
        'GIN': (80.2, 68.5, 79.6, 45.8),
        'GIN-FiLM': (79.8, 67.7, 78.6, 38.8),
        'LGIN': (82.6, 71.3, 84.0, 48.3),
    },
    'micro_f': {
        'GCN': (80.8, 68.3, 81.0, 46.4),
        'GCN-FiLM': (76.9, 67.9, 77.1, 39.9),
        'LGCN': (82.1, 70.2, 82.3, 49.7),
        'GAT': (82.0, 70.4, 80.1, 46.2),
        'GAT-FiLM': (80.6, 69.2, 81.9, 45.1),
        'LGAT': (82.3, 70.8, 82.3, 51.1),
        'GIN': (78.8, 66.5, 78.5, 41.2),
        'GIN-FiLM': (78.5, 65.8, 77.2, 34.2),
        'LGIN': (81.6, 69.5, 82.7, 47.3),
    },
    'accuracy_100': {
        'GCN': (79.9, 69.2, 82.4, 33.8),
        'GCN-FiLM': (74.3, 66.6, 78.9, 42.1),
        'LGCN': (83.0, 71.6, 83.2, 50.5),
        'GAT': (82.6, 71.0, 82.8, 47.6),
        'GAT-FiLM': (82.5, 71.2, 83.1, 39.8),
        'LGAT': (83.1, 71.3, 83.5, 51.2),
        'GIN': (79.4, 66.0, 78.0, 38.2),
        'GIN-FiLM': (77.5, 63.0, 79.9, 37.5),
        'LGIN': (82.1, 71.1, 83.2, 47.5),
    },
}

# A localized epoch's time over its base model's.
COST = {
    'cora': {'GCN': 2.0, 'GAT': 5.9, 'GIN': 3.4},
    'amazon': {'GCN': 2.9, 'GAT': 10.2, 'GIN': 4.8},
}
