"""Opening the screen."""

from tower.cli import output
from tower.client import ground_stop
from tower.client.home import Home


def open_screen(home: Home) -> int:
    from tower.ui.link import Link

    ground_stop.refuse_agents(home)
    link = Link(home)
    # Before Textual is imported, so that the engine and the screen start side by side.
    link.start_engine()

    from tower.ui.app import TowerApp
    from tower.ui.settings import read_settings

    app = TowerApp(link, read_settings())
    farewell = app.run()
    if isinstance(farewell, Exception):
        raise farewell
    if farewell:
        output.tell(farewell)
    return app.return_code or 0
