"""Serve a model over HTTP, to this machine alone and with no login.

curl localhost:8000/predict -d '{"rows": [{"id": 7, ...}], "edges": [...]}'
curl localhost:8000/update -d '{"rows": [{"id": 5, "price": 410}]}'
"""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

from bestow_pyg import Predictor, StackedEnsemble, read_tables

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('run', help='the folder that bestow fit wrote')
parser.add_argument('tables', nargs='+', help='the nodes, and any edges')
parser.add_argument('--port', type=int, default=8000)
args = parser.parse_args()

model = StackedEnsemble.load(args.run)
data = read_tables(*args.tables, like=model.table_options_)
predictor = Predictor(model, data)
routes = {'/predict': predictor.predict, '/update': predictor.update}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            body = self.rfile.read(int(self.headers['Content-Length']))
            frames = {k: pd.DataFrame(v) for k, v in json.loads(body).items()}
            table = routes[self.path](**frames)
            status = 200
            text = '[]' if table is None else table.to_json(orient='records')
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            status, text = 400, json.dumps({'error': str(error)})
        self.send_response(status)
        self.send_header('Content-Type', 'application/json')
        self.end_headers()
        self.wfile.write(text.encode())


server = ThreadingHTTPServer(('127.0.0.1', args.port), Handler)
if __name__ == '__main__':
    server.serve_forever()
