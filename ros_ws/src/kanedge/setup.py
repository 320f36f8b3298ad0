from glob import glob
from xml.etree import ElementTree

from setuptools import setup

# The ROS package is `kanedge`, but in Python that name is the library's.
setup(
    name="kanedge_ros",
    version=ElementTree.parse("package.xml").findtext("version"),
    license="Apache-2.0",
    packages=["kanedge_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/kanedge"]),
        ("share/kanedge", ["package.xml"]),
        ("share/kanedge/launch", glob("launch/*.launch.py")),
        ("share/kanedge/config", glob("config/*")),
    ],
    entry_points={"console_scripts": ["field_inspect = kanedge_ros.main:main"]},
)
