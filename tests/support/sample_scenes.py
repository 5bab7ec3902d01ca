"""The text of small scene files."""

CENG_SCENE = """<?xml version="1.0"?>
<Scene><BackgroundColor>10 20 30</BackgroundColor>
<Cameras><Camera id="1"><Position>0 0 0</Position><Gaze>0 0 -2</Gaze><Up>0 1 0.5</Up><NearPlane>-1 1 -1 1 9</NearPlane>
<NearDistance>1</NearDistance><ImageResolution>9 9</ImageResolution>
<ImageName>../../up.ppm</ImageName></Camera></Cameras>
<Lights><AmbientLight>20 20 20</AmbientLight>
<PointLight id="1"><Position>0 0 0</Position><Intensity>400 400 400</Intensity>
<EdgeVector1>1 0 0</EdgeVector1></PointLight>
</Lights>
<Materials><Material id="1"><AmbientReflectance>1 0 0</AmbientReflectance><DiffuseReflectance>0 1 0</DiffuseReflectance>
<SpecularReflectance>0 0 0.5</SpecularReflectance></Material></Materials>
<Transformations><Translation id="1">0 0 -1</Translation><Scaling id="1">1 1 2</Scaling></Transformations>
<VertexData>-1 -1 0  1 -1 0  0 1 0</VertexData><TexCoordData>0 0</TexCoordData><Textures/>
<Objects><Mesh id="1"><Material>1</Material><Transformations>t1 s1</Transformations>
<Faces vertexOffset="1">0 1 2</Faces></Mesh>
<MeshInstance id="1" baseMeshId="1"><Transformations>t1</Transformations></MeshInstance></Objects></Scene>"""

# This scene refers to the textured square of `tests.support.sample_files`.
TOML_SCENE = """version = 1
[settings]
samples = 3
[camera]
eye = [0, 0, 5]
target = [0, 0, 0]
[cameras.side]
type = "opencv"
K = [[9, 0, 4], [0, 8, 4], [0, 0, 1]]
R = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
t = [0, 0, 4]
size = [8, 8]
[environment]
source = "#808080"
[meshes.card]
path = "square.obj"
[materials.red]
type = "phong"
diffuse = [1, 0, 0]
texture = { image = "my texture.png", wrap = "clamp" }
[[objects]]
mesh = "card"
material = "red"
scale = 2
rotation = [90, 1, 0, 0]
translation = [0, 1, 0]
label = 4
[[objects]]
sphere = { radius = 2 }
translation = { times = [0, 2], values = [[0, 0, 0], [4, 0, 0]] }
[[lights]]
type = "spot"
position = [0, 3, 0]
direction = [0, -1, 0]
intensity = { times = [0, 1], values = [0, 8], interpolation = "step" }
"""
