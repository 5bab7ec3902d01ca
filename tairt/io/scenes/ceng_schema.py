"""The CENG elements that tairt supports. Any other element that affects the image is an error."""

from tairt.core.errors import Error, error_context
from tairt.io.scenes.ceng_parser import Node

OBJECT_TAGS = "Material Transformations MotionBlur"
SUPPORTED_CHILDREN = {
    tag.lower(): set(children.lower().split())
    for tag, children in {
        "Scene": "BackgroundColor ShadowRayEpsilon IntersectionTestEpsilon MaxRecursionDepth Cameras Camera Lights "
        "Materials Objects VertexData Transformations TexCoordData Textures BRDFs",
        "Cameras": "Camera",
        "Camera": "Position Gaze GazePoint Up FovY NearPlane NearDistance ImageResolution ImageName NumSamples "
        "ApertureSize FocusDistance RendererParams",
        "Lights": "AmbientLight PointLight DirectionalLight SpotLight AreaLight",
        "PointLight": "Position Intensity EdgeVector1 EdgeVector2",
        "DirectionalLight": "Direction Radiance",
        "SpotLight": "Position Direction Intensity CoverageAngle FalloffAngle",
        "AreaLight": "Position Normal Size Radiance Intensity",
        "Materials": "Material",
        "Material": "AmbientReflectance DiffuseReflectance SpecularReflectance PhongExponent MirrorReflectance "
        "RefractionIndex AbsorptionIndex AbsorptionCoefficient Transparency Roughness",
        "Transformations": "Translation Scaling Rotation Composite",
        "Objects": "Triangle Sphere Mesh MeshInstance Plane",
        "Triangle": f"{OBJECT_TAGS} Indices",
        "Sphere": f"{OBJECT_TAGS} Center Radius",
        "Mesh": f"{OBJECT_TAGS} Faces",
        "MeshInstance": OBJECT_TAGS,
        "Plane": f"{OBJECT_TAGS} Point Normal",
    }.items()
}
# Course files contain these tags in elements where they have no effect, as a result of copying other elements.
IGNORABLE_TAGS = {
    child for tag in ("pointlight", "spotlight", "arealight", "sphere", "triangle") for child in SUPPORTED_CHILDREN[tag]
} - {"transformations", "motionblur", "radiance"}


def make_unsupported_error(feature: object) -> Error:
    """Create the error for an element or an attribute that tairt does not read."""
    return Error(f"{feature} is not supported, and ignoring it would change the image")


def check_supported(node: Node) -> None:
    """Raise `Error` for the first descendant of `node` that affects the image and is not supported."""
    parent_tag = node.tag.lower()
    for child in node.children:
        if child.is_empty:
            continue
        tag = child.tag.lower()
        if tag not in SUPPORTED_CHILDREN[parent_tag]:
            is_area_light_edge = parent_tag == "arealight" and tag.startswith("edge")
            if tag in IGNORABLE_TAGS and not is_area_light_edge:
                continue
            raise make_unsupported_error(child.tag)
        with error_context(child):
            if child["binaryFile"]:
                raise make_unsupported_error("binaryFile")
            if tag == "textures":
                _check_background_textures(child)
            if tag in SUPPORTED_CHILDREN:
                check_supported(child)


def _check_background_textures(textures: Node) -> None:
    """Reject background textures. Other textures have no effect unless an object refers to them."""
    for texture in textures.children:
        if "replace_background" in texture.get_child_text("DecalMode").lower().split():
            raise make_unsupported_error(f"{texture} with DecalMode replace_background")
